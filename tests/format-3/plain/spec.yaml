# Simulated data.
name: wide
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  a: {features: [a1, a2]}
  b: {features: [b1, kind]}
