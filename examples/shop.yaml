# The first start copies this folder into the home, generates shop.db beside this file, and applies it.
connection_points:
  - name: example-shop
    kind: sqlite
    description: A generated web shop.
    url: ./shop.db
    documents:
      - {name: customers, table: customers}
      - {name: products, table: products}
      - {name: orders, table: orders, load: keys, incremental_keys: [updated_at]}
      - {name: all_orders, table: orders, columns: [order_id, customer_id, status, total_cents, ordered_at]}
      - {name: order_lines, table: order_lines, load: keys, incremental_keys: [line_id]}
  - name: example-inbox
    kind: folder
    description: Daily sales files, and a price list that is replaced whole.
    url: ./inbox
    documents:
      - {name: store_sales, files: "sales/*.csv", load: files, on_change: replace}
      - {name: prices, files: prices.csv, load: compare, primary_key: [sku], deletes: true}
  - name: example-lake
    kind: lake
    description: Where the examples load to.
    url: ./lake

mappings:
  - name: regional-revenue
    folder: Examples
    description: Revenue by month and customer segment, for one region.
    parameters:
      - {name: region, type: text}
      - {name: since, type: date, default: 2020-01-01}
      - {name: into, type: table, default: regional_revenue}
    sources: {orders: example-shop/all_orders, customers: example-shop/customers}
    steps:
      - filter: status <> 'cancelled' and cast(ordered_at as date) >= $since
      - lookup: {source: customers, keys: {customer_id: customer_id}, columns: [region, segment]}
      - filter: region = $region
      - derive: {month: "cast(date_trunc('month', cast(ordered_at as date)) as date)"}
      - aggregate:
          by: [region, month, segment]
          columns: {orders: count(*), revenue: sum(total_cents) * 0.01}
    target: {connection_point: example-lake, table: $into, write: replace}
  - name: store-takings
    folder: Examples
    description: Each new sale in a store, with its list price.
    parameters:
      - {name: feed, type: document, default: example-inbox/store_sales}
    sources: {sales: $feed, prices: example-inbox/prices}
    steps:
      - lookup: {source: prices, keys: {sku: sku}, columns: [price]}
      - derive: {takings: quantity * price}
    target: {connection_point: example-lake, table: store_takings, write: append}

tasks:
  - name: shop-to-lake
    kind: loader
    folder: Examples
    description: The shop's tables. Orders load incrementally.
    source: example-shop
    documents: [customers, products, orders, order_lines]
    target: example-lake
  - name: inbox-to-lake
    kind: loader
    folder: Examples
    description: New sales files, and what changed in the price list.
    source: example-inbox
    documents: [store_sales, prices]
    target: example-lake
  - name: daily-takings
    kind: mapping
    folder: Examples
    description: Prices the sales files that are new since the last run.
    mapping: store-takings
    schedule: {cron: "0 6 * * *", paused: true}
  - name: revenue-by-region
    kind: dynamic
    folder: Examples
    description: One job for each region, all writing one table.
    mapping: regional-revenue
    groups:
      - name: main-markets
        jobs:
          - {name: europe, parameters: {region: EU}}
          - {name: americas, parameters: {region: US}}
      - name: new-markets
        jobs:
          - {name: asia-pacific, parameters: {region: APAC}}
          - {name: latin-america, parameters: {region: LATAM}, enabled: false}
