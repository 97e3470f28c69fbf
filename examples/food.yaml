# Restaurant inspections by the City of Detroit, whose inspectors graded each violation. That an
# inspection has the grade of its worst violation is our construction.
#
#   mol train examples/food.yaml --data-dir FOLDER_WITH_THE_FILE
name: food
case: inspectionid
group: establishmentid
scale: [Core, Foundation, Priority]
invalid_rows: skip            # a few violations have a grade and no description
use_finding_grades: false     # they only score the grades that the model gives to violations
views:
  violation:
    data: violations.csv      # `violation_code` all but gives the grade away
    features: [item_description, sub_item, problem_description, location]
    grade: violation_type
