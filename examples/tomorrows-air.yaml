# The band that an Indian city's air will be in tomorrow. Measured and graded by India's Central
# Pollution Control Board; compiled by Rohan Rao as "Air Quality Data in India" on Kaggle.
#
#   mol train examples/tomorrows-air.yaml --data-dir FOLDER_WITH_THE_FILE
#   mol forecast examples/tomorrows-air.yaml --data-dir FOLDER_WITH_THE_FILE \
#       --on 2020-07-02 -o tomorrow.csv
name: tomorrows-air
data: city_day.csv
case: [City, Date]
history: {of: City, at: Date}
label: AQI_Bucket
scale: [Good, Satisfactory, Moderate, Poor, Very Poor, Severe]
shared: [Date]            # for the season and the weekday
views:
  pollutants:
    features: [PM2.5, PM10, NO2, CO, SO2, O3]
    earlier: 3 days
