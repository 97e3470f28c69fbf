# A security advisory gets the severity of its worst flaw. CISA's advisories on industrial control
# systems, 2017 to 2024, with grades and sectors as compiled by the ICS Advisory Project (ODbL).
# The flaws' own grades are left out, as some advisories are graded below one of their flaws.
#
#   mol train examples/advisories.yaml --data-dir FOLDER_WITH_THE_FILES
name: advisories
data: advisories.csv
case: advisory
label: severity
scale: [Low, Medium, High, Critical]
views:
  flaw:
    data: flaws.csv
    features: [weakness, description]
shared: [released, sectors]
columns:
  description: text           # or {type: text, encoder: sentence-transformers/all-MiniLM-L6-v2}
  released: date
  sectors: {type: tags, separator: ";"}
