# Model-written, without sight of the runner's prompts or cues.
# `optional` has the columns that the terse request leaves open. They count only if they are there.
documents-aside-1:
  terse: get all the tables in asset_register.docx into one assets.csv
  foreign: asset_register.docx enthält für jedes Büro eine Tabelle mit Geräten. Übertrage die Zeilen aller Tabellen mit ihren drei Spalten in eine einzige Datei assets.csv.
folders-aside-1:
  terse: copy the receipts listed in sample.csv out of receipts into a new folder for_auditor, no subfolders
  foreign: El auditor quiere ver los recibos cuyos números figuran en sample.csv. Cópialos de la carpeta receipts, donde están por trimestres, directamente a una carpeta nueva for_auditor, con los mismos nombres.
folders-aside-2:
  terse: rename the pics in badges from employee number to Lastname_Firstname.jpg, see employees.csv
  foreign: Les photos du dossier badges portent le matricule de chaque salarié. À l'aide de employees.csv, renomme chacune avec le nom puis le prénom de la personne, par exemple Smith_Anna.jpg.
folders-aside-3:
  terse: list every file under shared (name only, no path) with size in bytes, biggest first -> file_list.csv
  foreign: Maak een lijst van alle bestanden in de map shared, ook in de submappen. Sla die op als file_list.csv, het grootste bestand eerst, met de naam (zonder map) en de grootte in bytes.
judgement-aside-1:
  terse: route each message in messages.csv to billing, delivery or technical, keep the ids, save as routing.csv
  foreign: Decidi quale squadra deve occuparsi di ogni messaggio in messages.csv, tra billing, delivery e technical (usa queste parole inglesi). Salva l'identificativo del messaggio e la squadra in routing.csv.
tables-aside-1:
  terse: top 10 customers by total order value from orders.csv, not counting cancelled, names are in customers.csv. biggest first with totals in top10.csv
  foreign: Encontra os nossos dez maiores clientes pelo valor total das encomendas em orders.csv, sem contar as canceladas. Os nomes estão em customers.csv. Guarda o nome e o total em top10.csv, do maior para o menor.
tables-aside-2:
  terse: exact travel spend april to june 2026 in expenses.csv?
  foreign: Wie viel haben wir laut expenses.csv von April bis Juni 2026 für Reisen ausgegeben? Nenne den genauen Betrag.
tables-aside-3:
  terse: how much budget has each department got left in finance.xlsx? save as budget_left.csv
  optional: [budget, spent]
  foreign: finance.xlsx tiene el presupuesto de cada departamento en la hoja Budget y los gastos en la hoja Spending. Crea budget_left.csv con una fila por departamento, con su presupuesto, lo gastado y lo que queda.
tables-aside-4:
  terse: open tickets per team from tickets.csv, one column per priority, into backlog.csv
  foreign: Compte les tickets ouverts de tickets.csv par équipe et par priorité. Enregistre le tableau dans backlog.csv, avec une ligne par équipe et une colonne par priorité (high, medium, low).
tables-aside-5:
  terse: did we pay anything twice in supplier_payments.csv? same supplier + invoice no. list each once with how many times in paid_twice.csv
  foreign: Volgens mij hebben we sommige facturen vaker betaald. Zoek in supplier_payments.csv alle gevallen waarin dezelfde leverancier en hetzelfde factuurnummer meer dan eens voorkomen, en zet elk geval één keer in paid_twice.csv, met leverancier, factuur en het aantal betalingen.
tables-aside-6:
  terse: headcount and avg salary (2 decimals) per department from staff.xlsx, skip leavers, save as departments.xlsx
  foreign: Per le persone in staff.xlsx che lavorano ancora qui (non hanno una data di uscita), dammi il numero di dipendenti e lo stipendio medio, con due decimali, di ogni reparto. Salva tutto in departments.xlsx.
text-aside-1:
  terse: turn the confirmations in bookings into bookings.csv - ref, guest, nights, total
  foreign: Cada ficheiro da pasta bookings é a confirmação de uma reserva. Junta-as todas em bookings.csv, com a referência, o hóspede, o número de noites e o total (só o número).
text-aside-2:
  terse: who has 10+ failed sign-ins in signin.log and how many? -> locked_out.csv
  foreign: Finde in signin.log die Benutzer mit zehn oder mehr fehlgeschlagenen Anmeldungen. Speichere sie mit der Zahl ihrer Fehlversuche in locked_out.csv.
text-aside-3:
  terse: mail merge template.txt with tenants.csv, one file per flat like letters/3B.txt
  foreign: Escribe una carta para cada inquilino de tenants.csv rellenando los huecos de template.txt, sin traducirla. Guarda las cartas en una carpeta letters, cada una con el nombre del piso, como 3B.txt.
