# Model-written, without sight of the runner's prompts or cues.
# `optional` has the columns that the terse request leaves open. They count only if they are there.
documents-bill-totals:
  terse: need invoice number and amount due from every pdf in bills, put in bills.csv
  foreign: Geh bitte die PDF-Rechnungen im Ordner bills durch und trag jede mit Rechnungsnummer und fälligem Gesamtbetrag in bills.csv ein.
documents-renewing-contracts:
  terse: which contracts have an "Automatic renewal" clause? just the file names, no path, one per line in renewing.txt
  foreign: ¿Qué contratos de la carpeta contracts tienen una cláusula titulada "Automatic renewal"? Escribe sus nombres de archivo, sin la carpeta y uno por línea, en renewing.txt.
documents-timesheet-hours:
  terse: total hours per person from timesheets (file name minus .xlsx is the person) -> hours.csv
  foreign: Le dossier timesheets contient une feuille d'heures Excel par personne, à son nom. Fais le total des heures de chacun dans hours.csv, avec le nom (par exemple Anna Smith) et les heures.
folders-clear-clutter:
  terse: get rid of the .tmp, .bak and ~$ files anywhere under projects
  foreign: Ruim de map projects op, ook de submappen. Verwijder de bestanden die eindigen op .tmp of .bak en de bestanden waarvan de naam met ~$ begint, en verder niets.
folders-delete-copies:
  terse: dedupe attachments by content, keep whichever has the shortest name
  foreign: Nella cartella attachments ci sono file identici con nomi diversi. Di ogni gruppo di copie tieni quello con il nome più corto ed elimina gli altri.
folders-file-by-month:
  terse: move invoices into year/month subfolders by the date in the filename, eg invoices/2026/03
  foreign: Os ficheiros da pasta invoices têm a data no nome. Move cada um para uma subpasta do seu ano e mês, como invoices/2026/03, sem lhe mudar o nome.
folders-rename-photos:
  terse: rename pics in photos incl subfolders, IMG_20260314_101500.jpg -> 2026-03-14_101500.jpg
  foreign: Benenne die Fotos in photos und allen Unterordnern um, sodass aus IMG_20260314_101500.jpg 2026-03-14_101500.jpg wird. Jedes Foto bleibt in seinem Ordner, andere Dateien bleiben, wie sie sind.
folders-sort-downloads:
  terse: sort downloads into subfolders by extension, lowercase (downloads/pdf etc)
  foreign: Ordena mi carpeta downloads moviendo cada archivo a una subcarpeta con el nombre de su extensión en minúsculas, como downloads/pdf. No cambies los nombres de los archivos.
judgement-categorise-purchases:
  terse: tag each purchase in card.csv as travel, meals, software or office, keep the ids, save as categorised.csv
  foreign: Classe chaque achat de card.csv dans l'une des catégories travel, meals, software ou office (garde ces mots anglais). Enregistre l'identifiant et la catégorie dans categorised.csv.
judgement-party-replies:
  terse: who's coming to the party? go through replies (one file per guest), full name and yes/no for each in guests.csv
  foreign: In de map replies staan de antwoorden op onze uitnodiging, één bestand per gast, met diens naam. Maak guests.csv met de naam (zoals Anna Smith) en of de gast komt, als yes of no.
judgement-review-sentiment:
  terse: mark each review in reviews.csv positive or negative, keep the ids -> sentiment.csv
  foreign: Leggi le recensioni in reviews.csv e indica per ognuna se è positive o negative (usa queste parole inglesi). Salva l'identificativo e il giudizio in sentiment.csv.
tables-combine-exports:
  terse: merge everything in exports into all_orders.csv, oldest first
  foreign: A pasta exports tem um ficheiro de encomendas por loja. Junta-os todos em all_orders.csv, com as mesmas colunas, por ordem de data, da mais antiga para a mais recente.
tables-duplicate-contacts:
  terse: dedupe contacts.csv on email ignoring case, newest row wins, save as contacts_clean.csv
  foreign: Sommige mensen staan vaker in contacts.csv, met hetzelfde e-mailadres, soms met andere hoofdletters. Houd per persoon alleen de laatst bijgewerkte rij over en sla de lijst met dezelfde kolommen op als contacts_clean.csv.
tables-expiring-members:
  terse: who in members.csv runs out in march 2027 and isn't on auto renew? need to email them, put in reminders.csv
  optional: [Name, Expires]
  foreign: Quiero avisar a los socios de members.csv cuya afiliación vence en marzo de 2027 y que no renuevan automáticamente. Ponlos en reminders.csv con nombre, correo y fecha de vencimiento.
tables-latest-courier:
  terse: which courier in deliveries.csv is late most often, percentage wise? name only
  foreign: D'après deliveries.csv, quel transporteur livre la plus grande part de ses colis après la date promise ? Réponds seulement par son nom.
tables-low-stock:
  terse: which skus in stock.xlsx are under reorder level and by how many? save to reorder.csv
  optional: [item]
  foreign: Elenca gli articoli di stock.xlsx la cui giacenza è sotto il livello di riordino. Salva in reorder.csv lo SKU, l'articolo e quanti pezzi mancano per arrivare al livello di riordino.
tables-price-changes:
  terse: which skus changed price between prices_old.csv and prices_new.csv? before and after in price_changes.csv, skip new or dropped ones
  foreign: Compara as listas de preços prices_old.csv e prices_new.csv. Para os produtos que estão nas duas e mudaram de preço, escreve em price_changes.csv o sku, o preço antigo e o preço novo.
tables-prices-with-vat:
  terse: add vat to the prices in catalogue.csv, round to cents, keep the codes, save as shop_prices.csv
  optional: [article]
  foreign: In catalogue.csv staan onze nettoprijzen en het btw-percentage per artikel. Maak de prijslijst shop_prices.csv met de code, het artikel en de prijs inclusief btw, afgerond op centen.
tables-revenue-by-category:
  terse: units sold and revenue per category from order_lines.csv + products.csv, into categories.csv
  foreign: order_lines.csv indique les quantités vendues, et products.csv les prix et les catégories. Calcule les unités vendues et le chiffre d'affaires de chaque catégorie, et enregistre-les dans categories.csv.
tables-sales-by-region:
  terse: sales.csv totals per region pls, save as totals.csv
  foreign: Suma los importes de sales.csv por región y guarda el resultado en totals.csv.
tables-spending-by-month:
  terse: how much went out each month in bank.csv? outgoings only, as positive numbers, to monthly.csv
  foreign: bank.csv ist unser Kontoauszug, Ausgaben sind dort negativ. Rechne aus, wie viel wir in jedem Monat ausgegeben haben, und speichere es als positive Beträge in monthly.csv.
tables-split-by-office:
  terse: split leads.csv by office into by_office/Leeds.csv etc, all columns
  foreign: Dividi leads.csv in un file per ogni ufficio, in una cartella by_office. Ogni file prende il nome dell'ufficio, ad esempio Leeds.csv, e mantiene tutte le colonne.
tables-unpaid-invoices:
  terse: check invoices.csv against payments.csv, the ones not paid go in unpaid.csv
  optional: [customer, amount]
  foreign: Que faturas de invoices.csv não têm pagamento em payments.csv? Lista-as em unpaid.csv, com o número da fatura, o cliente e o valor.
text-action-items:
  terse: pull the ACTION lines out of minutes into actions.csv - meeting date (see filename), who, what
  foreign: 'In den Protokollen im Ordner minutes stehen Zeilen wie "ACTION: Anna Smith - book the room". Sammle sie alle in actions.csv, mit dem Datum der Sitzung (aus dem Dateinamen), der zuständigen Person und der Aufgabe im Wortlaut.'
text-change-company-name:
  terse: we're Norwood Group now not Norwood Trading, and 555-0142 is now 555-0199. fix everywhere in handbook
  foreign: Nous ne nous appelons plus Norwood Trading mais Norwood Group, et notre numéro passe de 555-0142 à 555-0199. Mets les deux à jour dans toutes les pages du dossier handbook, sous-dossiers compris.
text-collect-addresses:
  terse: grab all email addresses from inbox into addresses.txt, lowercase, a-z, no dupes, one per line
  foreign: Haal alle e-mailadressen uit de berichten in de map inbox. Zet ze in addresses.txt, in kleine letters, één per regel, op alfabet en zonder dubbele.
text-collect-errors:
  terse: all ERROR lines from logs into errors.txt as is, in time order
  foreign: Reúne en errors.txt todas las líneas de nivel ERROR de los archivos de la carpeta logs, sin modificarlas y de la más antigua a la más reciente.
text-missing-pages:
  terse: count 404s per page in access.log, worst first, missing_pages.csv
  foreign: Quali pagine del sito hanno dato un 404 secondo access.log, e quante volte? Salva in missing_pages.csv la pagina (ad esempio /about) e il numero di volte, dalla più frequente.
