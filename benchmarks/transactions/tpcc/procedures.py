"""TPC-C's five transactions, as stored procedures."""

LINES = range(1, 16)
_LINE_PARAMETERS = ", ".join(f"i{n} INTEGER, w{n} INTEGER, q{n} INTEGER" for n in LINES)
_LINE_VALUES = ", ".join(f"({n}, :i{n}, :w{n}, :q{n})" for n in LINES)

_DISTRICT = "d_w_id = :w and d_id = :d"
_NEWEST = f"(select d_next_o_id - 1 from district where {_DISTRICT})"
_NEWEST_LINES = f"ol_w_id = :w and ol_d_id = :d and ol_o_id = {_NEWEST}"

# By number, or if that is 0 the middle one of those with that last name.
_CUSTOMER = """(with namesake as (
        select c_id, row_number() over (order by c_first, c_id) as place, count(*) over () as total
        from customer where c_w_id = :cw and c_d_id = :cd
            and c_last = (select name from last_name where number = :name))
    select iif(:c, :c, (select c_id from namesake where place = (total + 1) / 2)))"""
_CUSTOMER_PARAMETERS = "cw INTEGER, cd INTEGER, c INTEGER, name INTEGER"

# Each district's oldest order that waits.
_OLDEST = """(select d_id,
        (select min(no_o_id) from new_order where no_w_id = :w and no_d_id = d_id)
    from district where d_w_id = :w)"""

PROCEDURES = f"""\
new_order(w INTEGER, d INTEGER, c INTEGER, lines INTEGER, {_LINE_PARAMETERS}) AS
update district set d_next_o_id = d_next_o_id + 1 where {_DISTRICT};
insert into order_line
    select :w, :d, {_NEWEST}, column1, i_id, s_w_id, null, column4, column4 * i_price,
        substr(s_dist, 24 * :d - 23, 24)
    from (values {_LINE_VALUES})
    cross join item on i_id = column2 cross join stock on s_w_id = column3 and s_i_id = i_id
    where column1 <= :lines;
insert into orders
    select :w, :d, ol_o_id, :c, unixepoch(), null, :lines, min(ol_supply_w_id = :w)
    from order_line where {_NEWEST_LINES};
insert into new_order values (:w, :d, {_NEWEST});
update stock set s_quantity = ((s_quantity - taken - 10) % 91 + 91) % 91 + 10,
        s_ytd = s_ytd + taken, s_order_cnt = s_order_cnt + times,
        s_remote_cnt = s_remote_cnt + times * (s_w_id != :w)
    from (select ol_supply_w_id, ol_i_id, sum(ol_quantity) as taken, count(*) as times
        from order_line where {_NEWEST_LINES} group by 1, 2)
    where s_w_id = ol_supply_w_id and s_i_id = ol_i_id;
select ol_o_id, c_last, c_credit, i_name, s_quantity, i_price, ol_amount,
        iif(instr(i_data, 'ORIGINAL') and instr(s_data, 'ORIGINAL'), 'B', 'G'),
        sum(ol_amount) over () * (1 - c_discount / 1e4) * (1 + (w_tax + d_tax) / 1e4)
    from warehouse, district, customer cross join order_line cross join item cross join stock
    where w_id = :w and {_DISTRICT} and c_w_id = :w and c_d_id = :d and c_id = :c
        and {_NEWEST_LINES} and i_id = ol_i_id and s_w_id = ol_supply_w_id and s_i_id = ol_i_id;

payment(w INTEGER, d INTEGER, {_CUSTOMER_PARAMETERS}, amount INTEGER) AS
update warehouse set w_ytd = w_ytd + :amount where w_id = :w;
update district set d_ytd = d_ytd + :amount where {_DISTRICT};
insert into history
    select :cw, :cd, {_CUSTOMER}, :w, :d, unixepoch(), :amount, w_name || '    ' || d_name
    from warehouse, district where w_id = :w and {_DISTRICT};
update customer set c_balance = c_balance - :amount, c_ytd_payment = c_ytd_payment + :amount,
        c_payment_cnt = c_payment_cnt + 1,
        c_data = iif(c_credit = 'GC', c_data,
            substr(printf('%d %d %d %d %d %d %s', c_id, :cd, :cw, :d, :w, :amount, c_data), 1, 500))
    where c_w_id = :cw and c_d_id = :cd
        and c_id = (select h_c_id from history where rowid = last_insert_rowid());
select w_street_1, w_street_2, w_city, w_state, w_zip, d_street_1, d_street_2, d_city, d_state,
        d_zip, c_id, c_first, c_middle, c_last, c_street_1, c_street_2, c_city, c_state, c_zip,
        c_phone, c_since, c_credit, c_credit_lim, c_discount, c_balance,
        iif(c_credit = 'BC', substr(c_data, 1, 200), '')
    from warehouse, district, customer
    where w_id = :w and {_DISTRICT} and c_w_id = :cw and c_d_id = :cd
        and c_id = (select h_c_id from history where rowid = last_insert_rowid());

order_status({_CUSTOMER_PARAMETERS}) AS
select c_id, c_first, c_middle, c_last, c_balance, o_id, o_carrier_id, ol_i_id, ol_supply_w_id,
        ol_quantity, ol_amount, o_entry_time, ol_delivery_time
    from customer cross join orders cross join order_line
    where c_w_id = :cw and c_d_id = :cd and c_id = {_CUSTOMER}
        and o_w_id = :cw and o_d_id = :cd and o_id = (select max(o_id) from orders
            where o_w_id = :cw and o_d_id = :cd and o_c_id = c_id)
        and ol_w_id = :cw and ol_d_id = :cd and ol_o_id = o_id;

delivery(w INTEGER, carrier INTEGER) AS
update orders set o_carrier_id = :carrier where o_w_id = :w and (o_d_id, o_id) in {_OLDEST};
update order_line set ol_delivery_time = unixepoch()
    where ol_w_id = :w and (ol_d_id, ol_o_id) in {_OLDEST};
update customer set c_balance = c_balance + due, c_delivery_cnt = c_delivery_cnt + 1
    from (select o_d_id, o_c_id, (select sum(ol_amount) from order_line
            where ol_w_id = :w and ol_d_id = o_d_id and ol_o_id = o_id) as due
        from orders where o_w_id = :w and (o_d_id, o_id) in {_OLDEST} limit 10)
    where c_w_id = :w and c_d_id = o_d_id and c_id = o_c_id;
delete from new_order where no_w_id = :w and (no_d_id, no_o_id) in {_OLDEST};

stock_level(w INTEGER, d INTEGER, threshold INTEGER) AS
select count(distinct s_i_id) from order_line cross join stock
    where ol_w_id = :w and ol_d_id = :d and ol_o_id > {_NEWEST} - 20
        and s_w_id = :w and s_i_id = ol_i_id and s_quantity < :threshold;"""
