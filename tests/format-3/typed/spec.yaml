# Simulated data.
name: pinned
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  a: {features: [a1, a2, note, sides]}
  b: {features: [b1, kind, seen, at]}
columns: {note: text, sides: tags, seen: date, at: time}
