# Which businesses will be found worst next time? Inspections by the City of San Francisco, which
# offers its businesses, inspections and violations as three tables. Its inspectors graded each
# violation. That an inspection has the grade of its worst violation is our construction.
#
#   mol train examples/san-francisco.yaml --data-dir FOLDER_WITH_THE_FILES
#   mol forecast examples/san-francisco.yaml --data-dir FOLDER_WITH_THE_FILES \
#       --on 2018-09-01 --top 50 --carry name address -o next.xlsx
name: san-francisco
data: inspections.csv
where: {type: Routine - Unscheduled}
case: [business_id, date]
history: {of: business_id, at: date}
lookups:
  - {data: businesses.csv, key: business_id}
scale: [Clean, Low Risk, Moderate Risk, High Risk]
no_findings: lowest
shared: [postal_code, TaxCode, latitude, longitude]   # from the lookup
columns: {date: date, postal_code: category}
views:
  violation:
    data: violations.csv
    features: [description]
    grade: risk_category
    earlier: 730 days
invalid_rows: skip            # a few ids repeat, and about 100 violations have no inspection
accept: [lost-findings]
