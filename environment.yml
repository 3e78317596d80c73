# conda env create -f environment.yml && conda activate cdfsl
# The dependencies are listed once, in pyproject.toml.
name: cdfsl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11  # the tested version; the newest Python often has no PyTorch yet
  - pip
  - pip:
      - --editable .
