create table subscriber(
    s_id integer primary key, sub_nbr text unique,
    bit_1 int, bit_2 int, bit_3 int, bit_4 int, bit_5 int,
    bit_6 int, bit_7 int, bit_8 int, bit_9 int, bit_10 int,
    hex_1 int, hex_2 int, hex_3 int, hex_4 int, hex_5 int,
    hex_6 int, hex_7 int, hex_8 int, hex_9 int, hex_10 int,
    byte2_1 int, byte2_2 int, byte2_3 int, byte2_4 int, byte2_5 int,
    byte2_6 int, byte2_7 int, byte2_8 int, byte2_9 int, byte2_10 int,
    msc_location int, vlr_location int);

create table access_info(
    s_id int, ai_type int, data1 int, data2 int, data3 text, data4 text,
    primary key (s_id, ai_type)) without rowid;

create table special_facility(
    s_id int, sf_type int, is_active int, error_cntrl int, data_a int, data_b text,
    primary key (s_id, sf_type)) without rowid;

create table call_forwarding(
    s_id int, sf_type int, start_time int, end_time int, numberx text,
    primary key (s_id, sf_type, start_time)) without rowid;
