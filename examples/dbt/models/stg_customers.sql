SELECT number, first_name || ' ' || last_name AS name, city FROM {{ ref('raw_customers') }}
