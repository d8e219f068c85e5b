name: shop
profile: shop

on-run-start:
  - >
    CREATE TABLE IF NOT EXISTS {{ target.schema }}.dim_customer (
      sk int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, number text NOT NULL, name text, city text,
      valid_from timestamptz, valid_to timestamptz)
