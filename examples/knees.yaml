# X-rays of knees with Kellgren-Lawrence grades, which derive from the Osteoarthritis Initiative.
# That a patient has the grade of the worse knee is our construction. It needs the extra
# `pretrained`, and the pictures unpacked beside knees.csv.
#
#   mol train examples/knees.yaml --data-dir FOLDER_WITH_THE_FILES
name: knees
case: patient
scale: [0, 1, 2, 3, 4]
use_finding_grades: false     # they only score the grades that the model gives to knees
views:
  knee: {data: knees.csv, features: [xray], grade: grade}
columns:
  xray: image                 # embedded by facebook/dinov2-small, unless `encoder` names another
