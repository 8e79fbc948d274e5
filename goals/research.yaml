# Serve the example site first, from the folder of this file:
#   python -m http.server 8123 --bind 127.0.0.1 --directory data/site
# Naming its address in the goal is all that it takes to let the model read it.
goal: >
  Of the suppliers on ${{ site }} that deliver to Leeds, which sells the cheapest kettle?
  Write its name, the price and the address of your source to findings.md.
params: {site: "http://127.0.0.1:8123/"}
checks:
  - {file: findings.md, contains: [Birch, "21.5", prices.csv]}
