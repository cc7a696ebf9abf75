site_name: ctsieve
site_description: Find lesions in CT scans in seconds on a CPU.
site_dir: build/site
use_directory_urls: false  # so that the built pages also open from disk

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            inherited_members: true
            members_order: source
            filters: ["!^_", "!^model_config$"]
            separate_signature: true
            show_signature_annotations: true

nav:
  - Contents: index.md
  - tutorial.md
  - How-to guides:
      - how-to/install.md
      - how-to/detect.md
      - how-to/review.md
      - how-to/report.md
      - how-to/export.md
      - how-to/evaluate.md
      - how-to/train.md
      - how-to/adapt.md
      - how-to/own-detector.md
      - how-to/study.md
      - how-to/clusters.md
      - how-to/python.md
  - Explanations:
      - explanation/models.md
      - explanation/search-regions.md
      - explanation/lobes.md
      - explanation/measurements.md
      - explanation/follow-up.md
      - explanation/training.md
      - explanation/bundled-model.md
      - explanation/papers.md
      - architecture.md
  - Reference:
      - reference/scans.md
      - reference/tables.md
      - reference/datasets.md
      - reference/run.md
      - reference/report.md
      - reference/verdicts.md
      - reference/evaluation.md
      - reference/recipes.md
      - reference/tasks.md
      - reference/phantoms.md
      - reference/model-card.md
      - reference/performance.md
      - reference/api.md
      - reference/glossary.md
