# Each example teaches a tool's form, on a subject that no chore of the suites has.
# A model is shown them in this order, and copies the last one most.
tables:
  - files: &trips
      overview: "Files: trips.csv"
      parts:
        - table: trips
          path: trips.csv
          rows: 900
          columns:
            - {name: boat, type: text, like: [Gull, Tern]}
            - {name: Sailed on, type: date, span: ["2019-01-04", "2021-12-20"]}
            - {name: miles, type: decimal, span: ["0.5", "88.0"]}
            - {name: crew, type: text, values: [full, short]}
    task: Save the ten shortest trips to hops.csv.
    route: script
    moves:
      - thought: Sort by miles, and take ten rows.
        tool: run_python
        args:
          code: |
            df = read_table("trips.csv")
            write_table(df.sort_values("miles").head(10), "hops.csv")
        result: Created hops.csv, 10 rows.
      - &done {thought: Done., tool: finish, args: {answer: Done.}}
  - files: *trips
    task: Which boat made the longest trip in 2020?
    moves:
      - thought: The trips of 2020, most miles first.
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
    route: planned query
    moves:
      - thought: Filter on crew 'short' and month 2021-06, group by boat, take the mean of miles times 1.85.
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

edits:
  - files: *trips
    task: Drop the trips of under a mile.
    route: script
    moves:
      - thought: Keep the other rows, and write them back.
        tool: run_python
        args:
          code: |
            df = read_table("trips.csv")
            write_table(df[~(df["miles"] < 1)], "trips.csv")
        result: Changed trips.csv, 880 rows.
      - *done
  - files: *trips
    task: Tern had a short crew all through 2020.
    moves:
      - thought: Set crew to 'short' where boat is 'Tern' and the year is 2020.
        tool: edit_table
        args:
          sql: UPDATE trips SET crew = 'short' WHERE boat = 'Tern' AND year("Sailed on") = 2020
        result: Changed 41 rows of trips.csv.
      - *done

parts:
  - files: *trips
    task: Give each boat a file of its own in fleet.
    moves:
      - thought: Group by boat, and write each group.
        tool: run_python
        args:
          code: |
            df = read_table("trips.csv")
            for boat, rows in df.groupby("boat"):
                write_table(rows, f"fleet/{boat}.csv")
        result: "Created 6 files: fleet/Gull.csv, ..."
      - *done

# For tables, where SQL is not on offer.
frames:
  - files: *trips
    task: Which boat made the longest trip in 2020?
    moves:
      - thought: The trips of 2020, most miles first.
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
      - thought: Filter on crew 'short', group by boat, take the mean of miles times 1.85.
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

# To change many files, where the bulk tools are not on offer.
scripts:
  - &renaming
    files: &songs
      overview: |-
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

changes:
  - files: *songs
    task: Get rid of the pictures, and of the songs that begin with 00.
    moves:
      - thought: Delete what ends in .png and what begins with 00, in songs and its subfolders.
        tool: delete_files
        args: {files: ["songs/**/*.png", "songs/**/00*"]}
        result: "Deleted 9 files: songs/cover.png, ..."
      - *done
  - files: *songs
    task: Put each song's track number at its end, in brackets.
    moves:
      - thought: Rename the songs, so that 07 Gull.ogg becomes Gull (07).ogg.
        tool: rename_files
        args: {files: ["songs/**/*.ogg"], old_name: 07 Gull.ogg, new_name: Gull (07).ogg}
        result: "Moved 64 files: songs/07 Gull.ogg -> songs/Gull (07).ogg, ..."
      - *done
  - files: *songs
    task: Give each track number a folder in tracks, such as tracks/07.
    moves:
      - thought: Move all files in songs into tracks and then their number, which is the first word.
        tool: move_files
        args: {files: ["songs/**/*"], into: "tracks/{first_word}"}
        result: "Moved 70 files: songs/07 Gull.ogg -> tracks/07/07 Gull.ogg, ..."
      - *done

folders:
  - files: &letters
      overview: "Files: post/"
      parts:
        - table: post
          path: post
          kind: listing
          columns:
            - {name: name, type: text, like: [Red Gull.pdf]}
            - {name: stem, type: text, like: [Red Gull]}
            - {name: mooring_fee, type: decimal}
            - {name: text, type: text, meaning: all that the file says}
    task: Which letters mention a storm? Put their file names in storms.txt.
    route: planned query
    moves:
      - thought: Filter on the text, and take the name.
        tool: query_tables
        args:
          save_as: storms.txt
          sql: SELECT name FROM post WHERE text ILIKE '%storm%'
        result: Created storms.txt, 4 rows.
      - *done
  - files: *letters
    task: Put the boat and what it pays, from each letter, in fees.csv.
    route: query
    moves:
      - thought: The boat is the file's stem.
        tool: query_tables
        args: {save_as: fees.csv, sql: "SELECT stem AS boat, mooring_fee FROM post"}
        result: Created fees.csv, 30 rows.
      - *done
  - files:
      overview: |-
        Files: diary/
        diary/ has 30 files (30 .docx), like: Red Gull.docx
      parts:
        - path: diary/Red Gull.docx
          is_document: true
          is_sample: true
          lines: [We lay in the sun all day., "Saw a seal at 9:30"]
    task: Make seen.csv, with the columns boat (as in the file name) and time (of the seal).
    moves:
      - thought: Search the text of each file, and keep a row for each find.
        tool: run_python
        args:
          code: |
            rows = []
            for path in find_files("diary"):
                text = read_text(path)
                found = re.search(r"seal at (.+)", text)
                if found:
                    rows.append({"boat": path.stem, "time": found.group(1)})
            write_table(rows, "seen.csv")
        result: |
          Created seen.csv, 12 rows:
          boat,time
          Red Gull,9:30
      - *done

judgement:
  - files:
      overview: "Files: diary/"
      parts:
        - table: diary
          path: diary
          kind: listing
          columns:
            - {name: name, type: text, like: [Red Gull.docx]}
            - {name: stem, type: text, like: [Red Gull]}
            - {name: text, type: text, meaning: all that the file says}
    task: Make days.csv, with the columns boat (like Red Gull) and weather (good or bad).
    moves:
      - thought: Ask about the text of each file. The boat is its stem.
        tool: run_python
        args:
          code: |
            df = read_table("diary")
            df["weather"] = ask_each([f"Was the weather good or bad?\n{text}" for text in df["text"]], choices=["good", "bad"])
            df["boat"] = df["stem"]
            write_table(df[["boat", "weather"]], "days.csv")
        result: |
          Created days.csv, 30 rows:
          boat,weather
          Red Gull,good
      - *done
  - files:
      overview: "Files: sightings.csv"
      parts:
        - table: sightings
          path: sightings.csv
          rows: 40
          columns:
            - {name: id, type: integer, span: ["1", "40"]}
            - {name: note, type: text, like: [It flew off, Swam under the jetty]}
    task: Decide whether it was a bird or a fish. Save id and animal to kinds.csv.
    moves:
      - thought: Ask about each note.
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
      - *done

notes:
  - files:
      overview: "Files: zoo.txt"
      parts: [{path: zoo.txt, is_whole: true, lines: [age;name, 5;owl]}]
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
  - files: &dock
      overview: "Files: dock/a.md, dock/b.md"
      parts:
        - {path: dock/a.md, is_whole: true, lines: [raft (Quito), canoe (Riga)]}
        - {path: dock/b.md, is_whole: true, lines: ["Riga: calm", "Quito: windy"]}
    task: Save just the ports to ports.txt.
    moves:
      - thought: They are in the brackets.
        tool: write_file
        args: {path: ports.txt, content: "Quito\nRiga\n"}
        result: Created ports.txt (2 lines).
      - *done
  - files: *dock
    task: See where the raft is, and look up the weather there.
    moves:
      - thought: "dock/a.md holds: raft (Quito). dock/b.md holds: Quito: windy."
        tool: finish
        args: {answer: windy}

form:
  - files: {overview: "Files: dock.md"}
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
