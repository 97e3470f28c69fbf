# A bridge gets the rating of its worst part, from 9 (best) to 0. West Virginia's file of the
# National Bridge Inventory, inspected for and offered by the US Federal Highway Administration.
#
#   mol train examples/bridges.yaml --data-dir FOLDER_WITH_THE_FILE
name: bridges
data: west_virginia.csv
read: {encoding: latin-1, quote: "'"}
invalid_rows: skip                    # many lines are damaged; remove this to have them listed
where: {RECORD_TYPE_005A: 1}          # the other rows are routes under a bridge
case: STRUCTURE_NUMBER_008
scale: [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]
ungraded: ["?"]                       # marks a part that exists and is yet to be rated
views:                                # N means that the bridge has no such part
  deck: {grade: DECK_COND_058, present: DECK_COND_058, absent: N}
  superstructure: {grade: SUPERSTRUCTURE_COND_059, present: SUPERSTRUCTURE_COND_059, absent: N}
  substructure: {grade: SUBSTRUCTURE_COND_060, present: SUBSTRUCTURE_COND_060, absent: N}
  culvert: {grade: CULVERT_COND_062, present: CULVERT_COND_062, absent: N}
shared:                               # STRUCTURAL_EVAL_067, STATUS and SUFFICIENCY_RATING would leak
  - YEAR_BUILT_027
  - YEAR_RECONSTRUCTED_106
  - ADT_029
  - PERCENT_ADT_TRUCK_109
  - TRAFFIC_LANES_ON_028A
  - MAIN_UNIT_SPANS_045
  - MAX_SPAN_LEN_MT_048
  - STRUCTURE_LEN_MT_049
  - DECK_WIDTH_MT_052
  - STRUCTURE_KIND_043A
  - STRUCTURE_TYPE_043B
  - DECK_STRUCTURE_TYPE_107
  - SURFACE_TYPE_108A
columns:
  YEAR_RECONSTRUCTED_106: {missing: [0]}
  STRUCTURE_KIND_043A: category
  STRUCTURE_TYPE_043B: category
  DECK_STRUCTURE_TYPE_107: category
  SURFACE_TYPE_108A: category
