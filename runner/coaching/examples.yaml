# Each example teaches a tool's form, on a subject that no chore of the suites has.
# A model is shown them in this order, and copies the last one most.
tables:
  - files: |
      Files: sightings.csv
      Table sightings ("sightings.csv"), 40 rows:
      - id integer, 1 to 40
      - note text, like 'It flew off', 'Swam under the jetty'
    task: Was it a bird or a fish? Save id and animal to kinds.csv.
    moves:
      - thought: Each note must be judged by its meaning.
        tool: run_python
        args:
          code: |
            df = read_table("sightings.csv")
            df["animal"] = ask_each([f"A bird or a fish? {note}" for note in df["note"]], choices=["bird", "fish"])
            write_table(df[["id", "animal"]], "kinds.csv")
        result: |
          Created kinds.csv, 40 rows:
          id,animal
          1,bird
      - &done {thought: Done., tool: finish, args: {answer: Done.}}
  - files: &trips |
      Files: trips.csv
      Table trips ("trips.csv"), 900 rows:
      - boat text, like 'Gull', 'Tern'
      - "Sailed on" date, 2019-01-04 to 2021-12-20
      - miles decimal, 0.5 to 88.0
      - crew text: 'full', 'short'
    task: Which boat made the longest trip in 2020?
    moves:
      - thought: Only 2020, most miles first.
        tool: query_tables
        args:
          sql: SELECT boat, miles FROM trips WHERE year("Sailed on") = 2020 ORDER BY miles DESC LIMIT 1
        result: |
          boat,miles
          Tern,81.5
          (1 row; not saved)
      - {thought: It is Tern., tool: finish, args: {answer: Tern}}
  - files: *trips
    task: >-
      For trips with a short crew in June 2021, save each boat's mean distance in km (1.85 to the
      mile) to boats.csv, with the columns boat and km.
    moves:
      - thought: Only crew 'short', only month 2021-06, one row for each boat, miles times 1.85.
        tool: query_tables
        args:
          save_as: boats.csv
          sql: |
            SELECT boat, round(avg(miles) * 1.85, 2) AS km FROM trips
            WHERE crew = 'short' AND strftime("Sailed on", '%Y-%m') = '2021-06' GROUP BY boat
        result: |
          Created boats.csv, 6 rows:
          boat,km
          Gull,41.07
      - *done

# For tables, where SQL is not on offer.
frames:
  - files: *trips
    task: Which boat made the longest trip in 2020?
    moves:
      - thought: Only 2020, most miles first.
        tool: run_python
        args:
          code: |
            df = read_table("trips.csv")
            df = df[df["Sailed on"].dt.year == 2020]
            print(df.sort_values("miles", ascending=False).iloc[0]["boat"])
        result: Tern
      - {thought: It is Tern., tool: finish, args: {answer: Tern}}
  - files: *trips
    task: For trips with a short crew, save each boat's mean distance in km (1.85 to the mile) to boats.csv, with the columns boat and km.
    moves:
      - thought: Only crew 'short', one row for each boat, miles times 1.85.
        tool: run_python
        args:
          code: |
            df = read_table("trips.csv")
            df = df[df["crew"] == "short"]
            df["km"] = df["miles"] * 1.85
            out = df.groupby("boat", as_index=False).agg(km=("km", "mean")).round(2)
            write_table(out[["boat", "km"]], "boats.csv")
        result: |
          Created boats.csv, 6 rows:
          boat,km
          Gull,41.07
      - *done

folders:
  - files: |
      Files: songs/
      songs/ has 70 files (64 .ogg, 6 .png), 20 of them in subfolders (live), like: 07 Gull.ogg, live/12 Tern.ogg
    task: Put each song's track number at its end, like Gull (07).ogg. Leave the pictures alone.
    moves:
      - thought: Go through all files. Only names that match a number and a title are songs.
        tool: run_python
        args:
          code: |
            for path in find_files("songs"):
                found = re.search(r"(\d+) (.+)\.ogg", path.name)
                if found:
                    number, title = found.groups()
                    move_file(path, f"{path.parent}/{title} ({number}).ogg")
        result: "Moved 64 files: songs/07 Gull.ogg -> songs/Gull (07).ogg, ..."
      - *done
  - files: |
      Files: diary/
      diary/ has 30 files (30 .docx), like: red_gull.docx
      read_text("diary/red_gull.docx"), for example, has lines like:
      Wind: 14.5 knots
      We lay in the sun all day.
    task: Make days.csv, with the columns boat (like Red Gull), wind (in knots) and weather (good or bad).
    moves:
      - thought: One row for each file. The wind follows a pattern, but the weather must be judged.
        tool: run_python
        args:
          code: |
            rows = []
            for path in find_files("diary", "*.docx"):
                text = read_text(path)
                wind = re.search(r"Wind: (.+)", text).group(1).replace("knots", "").strip()
                weather = ask(f"Was the weather good or bad?\n{text}", choices=["good", "bad"])
                rows.append({"boat": path.stem.replace("_", " ").title(), "wind": wind, "weather": weather})
            write_table(rows, "days.csv")
        result: |
          Created days.csv, 30 rows:
          boat,wind,weather
          Red Gull,14.5,good
      - *done

notes:
  - files: |
      Files: zoo.txt
      zoo.txt holds:
      age;name
      5;owl
    task: The owl is 6 now, and a yak of 9 has come. Bring zoo.txt up to date.
    moves:
      - thought: First change the owl's line.
        tool: edit_file
        args: {path: zoo.txt, old: 5;owl, new: 6;owl}
        result: Edited zoo.txt at line 2.
      - thought: Add a line like the others.
        tool: append_line
        args: {path: zoo.txt, line: 9;yak}
        result: Added to zoo.txt.
      - *done
  - files: &dock |
      Files: dock/a.md, dock/b.md
      dock/a.md holds:
      raft (Quito)
      canoe (Riga)
      dock/b.md holds:
      Riga: calm
      Quito: windy
    task: Save just the ports to ports.txt.
    moves:
      - thought: They are in the brackets.
        tool: write_file
        args: {path: ports.txt, content: "Quito\nRiga\n"}
        result: Created ports.txt (2 lines).
      - *done
  - files: *dock
    task: What is the weather at the raft?
    moves:
      - thought: "The raft's line is: raft (Quito). The Quito line is: Quito: windy."
        tool: finish
        args: {answer: windy}

form:
  - files: "Files: dock.md\n"
    task: Save the canoe's port to port.txt.
    moves:
      - thought: Read the file.
        tool: read_files
        args: {paths: [dock.md]}
        result: "--- dock.md ---\nRaft at Quito, canoe at Riga."
      - thought: It is Riga.
        tool: write_file
        args: {path: port.txt, content: "Riga\n"}
        result: Created port.txt (1 line).
      - *done
