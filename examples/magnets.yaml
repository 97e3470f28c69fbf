# Photographs of magnetic tiles, from Huang et al., "Saliency of magnetic tile surface defects".
# One tile was photographed under several lights, and `tile` is our guess from the files' numbers.
# Training sees no mask. It needs the extra `pretrained`, and the pictures unpacked beside shots.csv.
#
#   mol train examples/magnets.yaml --data-dir FOLDER_WITH_THE_FILES
name: magnets
data: shots.csv
case: shot
group: tile
label: grade
scale: [sound, defective]
views:
  surface: {features: [photo]}
columns:
  photo: {type: image, pieces: patches}
