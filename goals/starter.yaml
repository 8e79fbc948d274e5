# Only `goal` is required. `runner check FILE` validates this file, and `runner run FILE` runs it.
goal: Read delivery.txt and write the name of the driver to driver.txt.

# Starting files. For files of your own, use `inputs: [data/*.csv]`; they are copied.
files:
  delivery.txt: |
    Order: 5521
    Driver: Marta Novak
    Arrives: Thursday

# The run is done when all of these hold. The model is told a hint, never an expected value.
checks:
  - {file: driver.txt, contains: Marta Novak, hint: It should hold the driver's full name.}
  - {unchanged: delivery.txt}

# What `--out DIR` copies.
outputs: [driver.txt]
