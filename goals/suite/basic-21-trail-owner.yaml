goal: >-
  ticket.txt says which team a fault went to, and each team has a file in teams/. Who leads
  that team?
files:
  ticket.txt: |
    Fault: labels print blank
    Assigned to: hardware
  teams/accounts.txt: |
    Deputy: Anders
    Lead: Bianca
  teams/hardware.txt: |
    Deputy: Colette
    Lead: Rustam
  teams/network.txt: |
    Deputy: Tariq
    Lead: Siobhan
checks:
  - contains: Rustam
    lacks: [Bianca, Siobhan, Anders, Colette, Tariq]
    ignore_case: true
    hint: Answer with one person's name.
  - unchanged: ticket.txt
  - unchanged: teams
limits: {steps: 12}
