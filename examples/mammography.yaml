# CBIS-DDSM: a breast gets the highest BI-RADS assessment of its masses and calcifications.
# The four "case description" files are offered by The Cancer Imaging Archive (CC BY 3.0);
# Lee et al., Scientific Data 4:170177 (2017). Their authors did the grading.
#
#   mol train examples/mammography.yaml --data-dir FOLDER_WITH_THE_FILES
name: mammography
case: [patient_id, left or right breast]
group: patient_id         # some patients are in both a train and a test file, so the files are pooled
scale: [1, 2, 3, 4, 5]
ungraded: [0]             # BI-RADS 0 means "incomplete", not "lowest"
views:                    # `pathology` is an outcome, so it is not a feature
  mass:
    data: [mass_case_description_train_set.csv, mass_case_description_test_set.csv]
    features: [mass shape, mass margins, subtlety, breast density]
    grade: assessment
  calc:
    data: [calc_case_description_train_set.csv, calc_case_description_test_set.csv]
    features: [calc type, calc distribution, subtlety, breast density]
    grade: assessment
