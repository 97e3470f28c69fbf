# A day in an Indian city gets the band of its worst pollutant. Measured and graded by India's
# Central Pollution Control Board; compiled by Rohan Rao as "Air Quality Data in India" on Kaggle.
# Stations were averaged, so the max rule holds only roughly.
#
#   mol train examples/air-quality.yaml --data-dir FOLDER_WITH_THE_FILE
#
# The default method uses every row. For `la` or `cd` over an SVM, train on a sample:
#   model: {method: cd, sample: 3000}
name: air-quality
data: city_day.csv
case: [City, Date]
group: City
label: AQI_Bucket         # `AQI` gives the label away, so it is not a feature
scale: [Good, Satisfactory, Moderate, Poor, Very Poor, Severe]
views:
  pm25: {features: [PM2.5]}
  pm10: {features: [PM10]}
  no2: {features: [NO2]}
  nh3: {features: [NH3]}
  co: {features: [CO]}
  so2: {features: [SO2]}
  o3: {features: [O3]}
