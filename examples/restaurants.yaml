# Which restaurants will be found worst next time? Inspections by the City of Detroit, whose
# inspectors graded each violation. That an inspection has the grade of its worst violation is our
# construction.
#
#   mol train examples/restaurants.yaml --data-dir FOLDER_WITH_THE_FILE
#   mol forecast examples/restaurants.yaml --data-dir FOLDER_WITH_THE_FILE \
#       --on 2019-06-03 --top 50 --set "inspection_type=Routine Inspection" -o next-week.xlsx
name: restaurants
case: inspectionid
history: {of: establishmentid, at: inspection_date}
scale: [Core, Foundation, Priority]
shared: [inspection_type]     # known before the visit
views:
  violation:
    data: violations.csv
    features: [item_description, problem_description, location]
    grade: violation_type
    earlier: 730 days         # the violations of earlier inspections, and never of this one
