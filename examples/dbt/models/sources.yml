version: 2

sources:
  - name: likewise
    schema: "{{ target.schema }}"
    tables:
      - name: dim_customer

models:
  - name: current_customers
    columns:
      - name: number
        data_tests: [unique]
