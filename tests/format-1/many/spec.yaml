# Simulated data, with 90 categories.
name: many
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  a: {features: [a1, a2]}
  b: {features: [b1, kind]}
