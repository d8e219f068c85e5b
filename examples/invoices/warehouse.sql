CREATE TABLE dimDate (DateKey int PRIMARY KEY, Day date NOT NULL);
CREATE TABLE dimProduct (ProductKey INTEGER PRIMARY KEY, Code varchar(10), Name varchar(40));
CREATE TABLE dimCustomer (CustomerKey INTEGER PRIMARY KEY, Name varchar(40), City varchar(40));
CREATE TABLE stgInvoices (
    Invoice int PRIMARY KEY, Sold text, ProductCode text, Product text, Customer text, City text, Quantity text, Price text
);
CREATE TABLE fctSales (
    Invoice int NOT NULL,
    DateKey int NOT NULL REFERENCES dimDate (DateKey),
    ProductKey int NOT NULL REFERENCES dimProduct (ProductKey),
    CustomerKey int NOT NULL REFERENCES dimCustomer (CustomerKey),
    Quantity int,
    Amount decimal(10, 2)
);
CREATE TABLE rejects (Invoice int, Sold text, ProductCode text, Product text, Customer text, Outcome text, Reasons text);

INSERT INTO dimDate VALUES (20260302, '2026-03-02'), (20260303, '2026-03-03'), (20260304, '2026-03-04');

INSERT INTO dimProduct (Code, Name) VALUES
    ('BK-100', 'Touring Bike'), ('BK-210', 'Mountain Bike'), ('HL-007', 'Road Helmet'),
    ('LK-330', 'Cable Lock'), ('PM-045', 'Floor Pump'), ('00123', 'Water Bottle');

INSERT INTO dimCustomer (Name, City) VALUES
    ('John Sward', 'Redmond'), ('Priya Natarajan', 'Portland'), ('Olga Petrenko', 'Madison'),
    ('David Okafor', 'Savannah'), ('Grace Lindqvist', 'Boulder'), ('Hugo Marchetti', 'Providence'),
    ('Wendy Calloway', 'Santa Fe'), ('Smith Allen', 'Ann Arbor');

INSERT INTO stgInvoices VALUES
    (1001, '02/03/2026', 'BK-100', 'Touring Bike', 'John Sward', 'Redmond', '1', '899.00'),
    (1002, '02/03/2026', 'HL-007', 'Road Helmet', 'Jonh Sward', 'Redmond', '2', '59.90'),
    (1003, '02/03/2026', '00123', 'Water Bottle', 'Priya Natarajan', 'Portland', '3', '7.50'),
    (1004, '02/03/2026', 'LK-330', 'Cable Lock', 'Matthew Harris', 'Burlington', '1', '24.00'),
    (1005, '03/03/2026', 'BK-201', 'Mountain Bike', 'Olga Petrenko', 'Madison', '1', '1150.00'),
    (1006, '03/03/2026', 'PM-045', 'Floor Pump', 'Matthew Harri', 'Burlington', '1', '39.00'),
    (1007, '03/03/2026', 'BK-210', 'Mountain Bike', 'Lindqvist, Grace', 'Boulder', '1', '1150.00'),
    (1008, '03/03/2026', NULL, 'Road Helmet', 'David Okafor', 'Savannah', '1', '59.90'),
    (1009, '04/03/2026', 'ZZ-999', 'Unicycle', 'Hugo Marchetti', 'Providence', '1', '140.00'),
    (1010, '04/03/2026', 'BK-100', 'Touring Bike', 'Yusuf Demirci', 'Tacoma', '1', '899.00'),
    (1011, '04/03/2026', '00123', 'Water Bottle', 'Matthew Harris', 'Burlington', '2', '7.50'),
    (1012, '04/03/2026', 'LK-330', 'Cable Lock', 'Wendy Calloway', 'Santa Fe', '1', '24.00'),
    (1013, '31/02/2026', 'LK-330', 'Cable Lock', 'Smith Allen', 'Ann Arbor', '1', '24.00');
