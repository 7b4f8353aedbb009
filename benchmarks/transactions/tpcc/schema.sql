-- Money is in cents, so that the consistency conditions are exact. Rates are in 1/10,000.

create table warehouse(
    w_id integer primary key, w_name text, w_street_1 text, w_street_2 text, w_city text,
    w_state text, w_zip text, w_tax int, w_ytd int);

create table district(
    d_w_id int, d_id int, d_name text, d_street_1 text, d_street_2 text, d_city text, d_state text,
    d_zip text, d_tax int, d_ytd int, d_next_o_id int,
    primary key (d_w_id, d_id)) without rowid;

create table customer(
    c_w_id int, c_d_id int, c_id int, c_first text, c_middle text, c_last text, c_street_1 text,
    c_street_2 text, c_city text, c_state text, c_zip text, c_phone text, c_since int,
    c_credit text, c_credit_lim int, c_discount int, c_balance int, c_ytd_payment int,
    c_payment_cnt int, c_delivery_cnt int, c_data text,
    primary key (c_w_id, c_d_id, c_id));
create index customer_by_name on customer(c_w_id, c_d_id, c_last, c_first, c_id);

create table history(
    h_c_w_id int, h_c_d_id int, h_c_id int, h_w_id int, h_d_id int, h_time int, h_amount int,
    h_data text);

create table orders(
    o_w_id int, o_d_id int, o_id int, o_c_id int, o_entry_time int, o_carrier_id int, o_ol_cnt int,
    o_all_local int,
    primary key (o_w_id, o_d_id, o_id)) without rowid;
create index orders_by_customer on orders(o_w_id, o_d_id, o_c_id, o_id);

create table new_order(
    no_w_id int, no_d_id int, no_o_id int,
    primary key (no_w_id, no_d_id, no_o_id)) without rowid;

create table order_line(
    ol_w_id int, ol_d_id int, ol_o_id int, ol_number int, ol_i_id int, ol_supply_w_id int,
    ol_delivery_time int, ol_quantity int, ol_amount int, ol_dist_info text,
    primary key (ol_w_id, ol_d_id, ol_o_id, ol_number)) without rowid;

create table item(i_id integer primary key, i_im_id int, i_name text, i_price int, i_data text);

-- s_dist holds the ten districts' strings of 24 characters.
create table stock(
    s_w_id int, s_i_id int, s_quantity int, s_dist text, s_ytd int, s_order_cnt int,
    s_remote_cnt int, s_data text,
    primary key (s_w_id, s_i_id));

-- pgbench can only make numbers.
create table last_name(number integer primary key, name text);
