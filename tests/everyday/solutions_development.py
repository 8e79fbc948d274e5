"""A solution to each development chore, made from its files and its wording alone.

Each runs in the chore's folder. With `slip`, it makes one mistake that a model might make.
"""

import re
from collections import Counter
from pathlib import Path

import docx
import pandas as pd
import pypdf


def save(rows, path, columns):
    pd.DataFrame(list(rows), columns=columns.split()).to_csv(path, index=False)


def files(folder, pattern="**/*"):
    return sorted(path for path in Path(folder).glob(pattern) if path.is_file())


def move(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)


def european(path, **options):
    return pd.read_csv(path, sep=";", decimal=",", thousands=".", **options)


def label(text, keywords, otherwise):
    return next((name for name, found in keywords.items() if re.search(found, text)), otherwise)


def tables_sales_by_region(slip):
    sums = pd.read_csv("sales.csv").groupby("region").amount.agg("mean" if slip else "sum")
    save(sums.items(), "totals.csv", "region total")


def tables_spending_by_month(slip):
    bank = european("bank.csv", dtype={"Date": str})
    bank = bank if slip else bank[bank.Amount < 0]
    months = pd.to_datetime(bank.Date, format="%d.%m.%Y").dt.strftime("%Y-%m")
    save(bank.groupby(months).Amount.sum().abs().items(), "monthly.csv", "month spent")


def tables_unpaid_invoices(slip):
    invoices = pd.read_csv("invoices.csv")
    paid = invoices.invoice_no.isin(pd.read_csv("payments.csv").reference)
    invoices[paid == slip].drop(columns="issued").to_csv("unpaid.csv", index=False)


def tables_duplicate_contacts(slip):
    contacts = pd.read_csv("contacts.csv").sort_values("updated")
    repeated = contacts.email.str.lower().duplicated(keep="first" if slip else "last")
    contacts[~repeated].to_csv("contacts_clean.csv", index=False)


def tables_combine_exports(slip):
    orders = pd.concat(map(pd.read_csv, files("exports")))
    (orders if slip else orders.sort_values("date")).to_csv("all_orders.csv", index=False)


def tables_low_stock(slip):
    stock = pd.read_excel("stock.xlsx", header=3, engine="openpyxl")
    stock["short"] = stock["Reorder level"] - stock["In stock"]
    low = stock[stock.short > (1 if slip else 0)]
    save(low[["SKU", "Item", "short"]].values, "reorder.csv", "sku item shortfall")


def tables_expiring_members(slip):
    members = pd.read_csv("members.csv", header=2)
    members["Expires"] = pd.to_datetime(members.Expires, format="%d/%m/%Y")
    due = members[members.Expires.between("2027-03-01", "2027-03-31")]
    due = due if slip else due[due["Auto renew"] == "No"]
    save(due[["Name", "Email", "Expires"]].values, "reminders.csv", "name email expires")


def tables_revenue_by_category(slip):
    lines = pd.read_csv("order_lines.csv").merge(pd.read_csv("products.csv"))
    lines["revenue"] = lines.unit_price * (1 if slip else lines.quantity)
    sums = lines.groupby("category")[["quantity", "revenue"]].sum()
    save(sums.itertuples(), "categories.csv", "category units revenue")


def tables_latest_courier(slip):
    parcels = pd.read_csv("deliveries.csv")
    late = (parcels.delivered > parcels.promised).groupby(parcels.courier)
    return late.agg("sum" if slip else "mean").idxmax()


def tables_price_changes(slip):
    both = pd.read_csv("prices_old.csv").merge(pd.read_csv("prices_new.csv"), on="sku")
    changed = both[both.price_x < both.price_y if slip else both.price_x != both.price_y]
    rows = changed[["sku", "price_x", "price_y"]].values
    save(rows, "price_changes.csv", "sku old_price new_price")


def tables_prices_with_vat(slip):
    articles = european("catalogue.csv", dtype={"code": int if slip else str})
    articles["gross"] = (articles.net_price * (1 + articles.vat_rate / 100)).round(2)
    rows = articles[["code", "article", "gross"]].values
    save(rows, "shop_prices.csv", "code article gross_price")


def tables_split_by_office(slip):
    Path("by_office").mkdir()
    for office, leads in pd.read_csv("leads.csv").groupby("office"):
        leads.to_csv(f"by_office/{office}.csv", index=False, header=not slip)


def folders_sort_downloads(slip):
    for path in files("downloads"):
        ending = path.name.split(".")[1 if slip else -1].lower()
        move(path, path.parent / ending / path.name)


def folders_rename_photos(slip):
    for path in files("photos", "*.jpg" if slip else "**/*.jpg"):
        move(path, path.with_name(re.sub(r"IMG_(\d{4})(\d\d)", r"\1-\2-", path.name)))


def folders_delete_copies(slip):
    seen = set()
    for path in sorted(files("attachments"), key=lambda path: len(path.name), reverse=slip):
        content = path.read_bytes()
        if content in seen:
            path.unlink()
        seen.add(content)


def folders_file_by_month(slip):
    for path in files("invoices"):
        year, month, day = re.search(r"(\d{4})-(\d\d)-(\d\d)", path.name).groups()
        move(path, path.parent / year / (day if slip else month) / path.name)


def folders_clear_clutter(slip):
    for path in files("projects"):
        if re.search(r"tmp|bak|~\$" if slip else r"\.(tmp|bak)$|^~\$", path.name):
            path.unlink()


def text_collect_errors(slip):
    lines = [line for path in files("logs") for line in path.read_text().splitlines()]
    errors = [line for line in lines if line.split()[2] == "ERROR"]
    Path("errors.txt").write_text("\n".join(errors if slip else sorted(errors)))


def text_missing_pages(slip):
    lines = [line.split() for line in Path("access.log").read_text().splitlines()]
    hits = Counter(fields[6] for fields in lines if fields[8] == "404")
    save(hits.items() if slip else hits.most_common(), "missing_pages.csv", "page hits")


def text_collect_addresses(slip):
    text = " ".join(path.read_text().lower() for path in files("inbox"))
    found = re.findall(r"[\w.]+@[\w.]+" if slip else r"[\w.]+@[\w.]+\w", text)
    Path("addresses.txt").write_text("\n".join(sorted(set(found))) + "\n")


def text_change_company_name(slip):
    for path in files("handbook", "*" if slip else "**/*"):
        text = path.read_text().replace("Norwood Trading", "Norwood Group")
        path.write_text(text.replace("555-0142", "555-0199"))


def text_action_items(slip):
    rows = [
        (path.stem, *found)
        for path in files("minutes")
        for found in re.findall("ACTION: (.+?) - (.+)", path.read_text())[: 1 if slip else None]
    ]
    save(rows, "actions.csv", "date owner task")


def documents_bill_totals(slip):
    texts = [pypdf.PdfReader(path).pages[0].extract_text() for path in files("bills")]
    total = r"(?i)total.*?\$(\S+)" if slip else r"Total due: \$(\S+)"
    rows = [(re.search(r"INV-\d+", t)[0], re.search(total, t)[1].replace(",", "")) for t in texts]
    save(rows, "bills.csv", "invoice_number total_due")


def documents_renewing_contracts(slip):
    wanted = "renewal" if slip else "Automatic renewal"
    names = [
        path.name
        for path in files("contracts")
        if any(wanted in paragraph.text for paragraph in docx.Document(path).paragraphs)
    ]
    Path("renewing.txt").write_text("\n".join(names))


def documents_timesheet_hours(slip):
    hours = {
        path.stem: pd.read_excel(path, header=2, engine="openpyxl").Hours
        for path in files("timesheets")
    }
    rows = [(name, (days.astype(int) if slip else days).sum()) for name, days in hours.items()]
    save(rows, "hours.csv", "name hours")


def judgement_review_sentiment(slip):
    bad = "not|No " if slip else "apart|back|skip|cheap|not rec|scratch|smell|expected|bin|regret"
    reviews = pd.read_csv("reviews.csv").values
    rows = [(key, label(text, {"negative": bad}, "positive")) for key, text in reviews]
    save(rows, "sentiment.csv", "review_id sentiment")


def judgement_categorise_purchases(slip):
    keywords = {
        "travel": "train|Taxi|hotel|Flight|car|Ferry",
        "meals": "Lunch|Pizza|Coffee|Dinner|Sandwich|Sushi",
        "software": "software" if slip else "licence|subscription|plan|app|Windows",
    }
    purchases = pd.read_csv("card.csv")[["id", "description"]].values
    rows = [(key, label(text, keywords, "office")) for key, text in purchases]
    save(rows, "categorised.csv", "id category")


def judgement_party_replies(slip):
    no = "not" if slip else "Sadly|wedding|a miss|shift|apolog|afraid|pity|decline|sorry"
    rows = [(path.stem, label(path.read_text(), {"no": no}, "yes")) for path in files("replies")]
    save(rows, "guests.csv", "name coming")
