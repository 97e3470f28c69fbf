# Simulated data.
name: kitchens
data: visits.csv
case: visit
history: {of: kitchen, at: day}
label: grade
scale: [low, medium, high]
shared: [seats]
model: {base: sparse-linear}
views:
  fault: {data: faults.csv, features: [kind, size], earlier: 400 days}
