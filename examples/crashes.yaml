# A crash gets the severity of its worst-hurt unit: a vehicle or a pedestrian. Road crash data of
# 2019, recorded and offered by the Government of South Australia.
#
#   mol train examples/crashes.yaml --data-dir FOLDER_WITH_THE_FILES
name: crashes
data: 2019_DATA_SA_Crash.csv
case: REPORT_ID
label: CSEF Severity      # the counts of casualties, and their file, would give it away
scale: ["1: PDO", "2: MI", "3: SI", "4: Fatal"]
missing: [XXX, XXXX, N/A]
views:
  unit:
    data: 2019_DATA_SA_Units.csv
    features: [Unit Type, Veh Year, Sex, Age, Licence Type, Unit Movement, Number Occupants]
shared:
  - Stats Area
  - LGA Name
  - Area Speed
  - Position Type
  - Horizontal Align
  - DayNight
  - Time
  - Crash Type
  - Traffic Ctrls
columns:
  Stats Area: category
  Time: time
