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

hooks: [docs/site_hooks.py]  # the menu comes from the README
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
