channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang=22.1
  - clang-tools=22.1
  - ruff=0.16
  - python=3.12
  - shellcheck=0.11
  - pip
  - pip:
      - fortitude-lint~=0.10.0
      - mypy~=2.3.0
