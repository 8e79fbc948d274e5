# To tidy a folder of your own, write a goal like this without `files` and pass --workspace DIR.
goal: Move each .txt file into the folder notes, and delete each .tmp file.
files:
  ideas.txt: Paint the fence.
  shopping.txt: Milk and bread.
  download.tmp: Half a download.
  budget.csv: rent,900
tools: [list_files, move_file, delete_file]
checks:
  - {file: notes/ideas.txt, equals: Paint the fence., hint: Move ideas.txt there.}
  - {file: notes/shopping.txt, equals: Milk and bread., hint: Move shopping.txt there.}
  - {absent: "**/*.tmp", hint: Delete it.}
  - {unchanged: budget.csv}
limits: {steps: 12}
