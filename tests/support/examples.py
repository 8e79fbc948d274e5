"""Two independent solutions for each of the examples that stand for a whole job."""

from tests.support.recipes import query, script
from tests.support.scripted import action

OPEN = """
    SELECT invoice, customer, amount - coalesce(sum(paid), 0) AS due
    FROM "books.xlsx#Invoices" LEFT JOIN bank ON reference = invoice
    GROUP BY invoice, customer, amount HAVING due > 0 ORDER BY invoice
"""
RECONCILE = [
    query(OPEN, "books.xlsx#Open"),
    script("""
paid = read_table("bank.csv").groupby("reference").paid.sum()
bills = read_table("books.xlsx#Invoices")
bills["due"] = (bills.amount - bills.invoice.map(paid).fillna(0)).round(2)
write_table(bills[bills.due > 0][["invoice", "customer", "due"]], "books.xlsx#Open")
"""),
]

_REPORT = """
import docx
import matplotlib.pyplot as plt
orders = read_table("shop.csv")
totals = orders[orders.status == "paid"].groupby("city").amount.sum().sort_values(ascending=False)
{chart}
plt.savefig("chart.png", bbox_inches="tight")
report = docx.Document()
report.add_heading("{title}")
table = report.add_table(0, 2, style="Light Grid")
for row in [("City", "Total"), *((city, f"{{total:{form}}}") for city, total in totals.items())]:
    for cell, text in zip(table.add_row().cells, row):
        cell.text = text
report.add_picture("chart.png")
report.save("report.docx")
"""
REPORT = [
    script(_REPORT.format(chart=chart, title=title, form=form))
    for chart, title, form in [
        ("totals.plot.bar(rot=0, title='Paid orders')", "Paid orders by city", ",.2f"),
        ("plt.barh(totals.index, totals, color='teal')", "What each city paid", ".2f"),
    ]
]

TIDY = [
    script("""
from PIL import Image
seen = set()
for photo in sorted(find_files("photos"), key=lambda path: len(path.name)):
    if photo.read_bytes() in seen:
        photo.unlink()
        continue
    seen.add(photo.read_bytes())
    taken = Image.open(photo).getexif().get_ifd(0x8769)[0x9003]
    photo.rename(f"photos/{taken[:4]}-{taken[5:7]}/{photo.name}")
"""),
    script("""
from PIL import Image
alike = defaultdict(list)
for name in os.listdir("photos"):
    alike[Path("photos", name).read_bytes()].append(Path("photos", name))
for paths in alike.values():
    kept, *copies = sorted(paths, key=lambda path: len(str(path)))
    taken = datetime.strptime(Image.open(kept)._getexif()[36867], "%Y:%m:%d %H:%M:%S")
    move_file(kept, f"photos/{taken:%Y-%m}")
    for copy in copies:
        os.remove(copy)
"""),
]

FIX = [
    action("edit_file", path="shapes.py", old="width + height", new="width * height"),
    script("write_file('shapes.py', read_text('shapes.py').replace('+', '*'))"),
]
