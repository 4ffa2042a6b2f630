site_name: streams
site_description: Reproducible labeled and unlabeled batches for semi-supervised learning
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - guide.md
  - selections.md
  - labels.md
  - opening.md
  - data-files.md
  - tables.md
  - csv.md
  - arrays.md
  - cells.md
  - shards.md
  - remote.md
  - photographs.md
  - sounds.md
  - windows.md
  - builds.md
  - transforms.md
  - image-steps.md
  - masks-and-boxes.md
  - sampling.md
  - loading.md
  - frameworks.md
  - migrating.md
  - performance.md
  - results.md
  - architecture.md
  - api.md
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
