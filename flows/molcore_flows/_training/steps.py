from molcore_schemas import load_dataset as validate
