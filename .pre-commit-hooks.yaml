- id: streamlint
  name: streamlint
  description: Finds CUDA stream bugs in PyTorch code, notebooks and C++ or CUDA extensions.
  entry: streamlint
  language: python
  types_or: [python, jupyter, c++, cuda]
  # The `c++` type is wider than what streamlint reads. A file with no suffix is a Python script.
  files: (?i)(\.(py|pyw|ipynb|cu|cuh|cpp|cc|h|hpp)|(^|/)[^./]+)$
  # streamlint runs its own workers, which share parsed imports.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
