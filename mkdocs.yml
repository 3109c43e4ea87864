site_name: jaxglm
site_description: Generalized linear models and their diagnostics, on JAX
strict: true
theme:
  name: readthedocs
exclude_docs: "*.py"
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false # Types are in the signatures, and shared options are given once.
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - fitting.md
  - formulas.md
  - families.md
  - checking.md
  - inference.md
  - many.md
  - large.md
  - jax.md
  - migrating.md
  - performance.md
  - architecture.md
  - reference.md
