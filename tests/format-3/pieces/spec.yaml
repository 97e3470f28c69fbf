# Simulated data.
name: pinned
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  in-sentences: {features: [sentences]}
  in-lines: {features: [lines]}
  in-paragraphs: {features: [paragraphs]}
columns:
  sentences: {type: text, pieces: sentences}
  lines: {type: text, pieces: lines}
  paragraphs: {type: text, pieces: paragraphs}
