SELECT sk, number, name, city FROM {{ source('likewise', 'dim_customer') }} WHERE valid_to IS NULL
