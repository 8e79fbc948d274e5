# Commands run in the sandbox, so this needs Linux. In a git project of your own:
#   runner do "The tests fail. Fix the code." . --check '{command: python -m unittest}'
goal: >-
  The command "python -m unittest" fails, because area() in shapes.py should multiply.
  Read shapes.py and fix it.
files:
  shapes.py: |
    def area(width, height):
        return width + height
  test_shapes.py: |
    import unittest

    from shapes import area


    class AreaTest(unittest.TestCase):
        def test_area(self):
            self.assertEqual(area(3, 4), 12)
tools: [read_files, edit_file, run_command]
checks:
  # The model never sees this file, so neither editing the test nor `return 12` will do.
  - command: python check_area.py
    files:
      check_area.py: |
        from shapes import area

        print([area(3, 4), area(5, 7), area(0, 9)])
    equals: "[12, 35, 0]"
    hint: area() should return the width times the height.
  - {unchanged: test_shapes.py}
outputs: [shapes.py]
limits: {steps: 12}
