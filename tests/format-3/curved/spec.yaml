# Simulated data.
name: pinned
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  ring: {features: [u, v]}
  saddle: {features: [w, x]}
  rest: {features: [y, z]}
