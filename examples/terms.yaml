# Passages of 50 terms of service, whose unfair clauses were marked by Galassi, Lagioia, Jabłonowska
# and Lippi, Artificial Intelligence and Law (2024); CC BY 4.0. Cutting the documents into passages,
# each with the grade of its worst clause, is our construction. Training sees no marked clause.
#
#   mol train examples/terms.yaml --data-dir FOLDER_WITH_THE_FILES
name: terms
data: passages.csv
case: passage
group: service
label: grade
scale: [fair, potentially unfair, clearly unfair]
views:
  wording: {features: [text]}
columns:
  text: {type: text, pieces: sentences}
