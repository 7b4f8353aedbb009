"""TPC-C's twelve consistency conditions, each as a query for the rows that violate it."""

_ORDERS = "from orders where o_w_id = d_w_id and o_d_id = d_id"
_WAITING = "from new_order where no_w_id = d_w_id and no_d_id = d_id"
_LINE_OF_ORDER = "ol_w_id = o_w_id and ol_d_id = o_d_id and ol_o_id = o_id"
_DELIVERED = f"""(select coalesce(sum(ol_amount), 0) from orders cross join order_line
    where o_w_id = c_w_id and o_d_id = c_d_id and o_c_id = c_id and {_LINE_OF_ORDER}
    and ol_delivery_time is not null)"""


def conditions(delivered_at_first: int) -> dict[str, str]:
    violations = (
        "warehouse where w_ytd is not (select sum(d_ytd) from district where d_w_id = w_id)",
        f"""district where d_next_o_id - 1 is not (select max(o_id) {_ORDERS})
            or d_next_o_id - 1 != (select max(no_o_id) {_WAITING})""",
        f"district where (select max(no_o_id) - min(no_o_id) + 1 != count(*) {_WAITING})",
        f"""district where (select sum(o_ol_cnt) {_ORDERS}) is not
            (select count(*) from order_line where ol_w_id = d_w_id and ol_d_id = d_id)""",
        """orders where (o_carrier_id is null) != exists (select 1 from new_order
            where no_w_id = o_w_id and no_d_id = o_d_id and no_o_id = o_id)""",
        f"orders where o_ol_cnt is not (select count(*) from order_line where {_LINE_OF_ORDER})",
        f"""orders, order_line where {_LINE_OF_ORDER}
            and (ol_delivery_time is null) != (o_carrier_id is null)""",
        "warehouse where w_ytd is not (select sum(h_amount) from history where h_w_id = w_id)",
        """district where d_ytd is not
            (select sum(h_amount) from history where h_w_id = d_w_id and h_d_id = d_id)""",
        f"""(select h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) as paid from history group by 1, 2, 3)
            left join customer on c_w_id = h_c_w_id and c_d_id = h_c_d_id and c_id = h_c_id
            where c_balance is not {_DELIVERED} - paid""",
        f"""district where (select count(*) {_ORDERS}) - (select count(*) {_WAITING})
            is not {delivered_at_first} + (select sum(c_delivery_cnt) from customer
                where c_w_id = d_w_id and c_d_id = d_id)""",
        f"customer where c_balance + c_ytd_payment is not {_DELIVERED}",
    )
    return {f"condition {n}": f"select 1 from {rows}" for n, rows in enumerate(violations, 1)}
