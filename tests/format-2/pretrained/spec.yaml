# Simulated data.
name: pinned
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  note: {features: [note]}
  photo: {features: [photo]}
columns:
  note: {type: text, encoder: sentence-transformers/all-MiniLM-L6-v2}
  photo: {type: image}
model: {base: sparse-linear}
