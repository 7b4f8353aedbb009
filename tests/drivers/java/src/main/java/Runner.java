import com.google.gson.Gson;
import com.zaxxer.hikari.HikariDataSource;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.UUID;
import java.util.concurrent.FutureTask;
import java.util.regex.Pattern;

/** Carries out requests through pgjdbc. runner.py describes them. */
public final class Runner {
  record Request(String op, String sql, String[][] values, String[][][] batch, int size,
      String host, int port, String user, String password, String database, String zone) {}

  private static final Pattern PARAMETER = Pattern.compile("\\$(\\d+)");
  private static final BufferedReader INPUT =
      new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
  private static Request server;
  private static Connection db;

  private static String url() {
    return "jdbc:postgresql://" + server.host + ":" + server.port + "/" + server.database;
  }

  private static void bind(PreparedStatement statement, int index, String kind, String text)
      throws SQLException {
    switch (kind) {
      case "bool" -> statement.setBoolean(index, Boolean.parseBoolean(text));
      case "int" -> statement.setLong(index, Long.parseLong(text));
      case "float" -> statement.setDouble(index, Double.parseDouble(text));
      case "decimal" -> statement.setBigDecimal(index, new BigDecimal(text));
      case "bytes" -> statement.setBytes(index, HexFormat.of().parseHex(text));
      case "uuid" -> statement.setObject(index, UUID.fromString(text));
      case "json" -> statement.setObject(index, text, Types.OTHER);
      case "date" -> statement.setDate(index, Date.valueOf(text));
      case "time" -> statement.setObject(index, LocalTime.parse(text));
      case "timestamp" -> statement.setTimestamp(index, Timestamp.valueOf(LocalDateTime.parse(text)));
      case "instant" -> statement.setObject(index, OffsetDateTime.parse(text));
      default -> statement.setString(index, text);
    }
  }

  private static void bind(PreparedStatement statement, String sql, String[][] values)
      throws SQLException {
    int index = 0;
    for (var found = PARAMETER.matcher(sql); found.find(); ) {
      String[] value = values[Integer.parseInt(found.group(1)) - 1];
      if (value == null) {
        statement.setObject(++index, null);
      } else {
        bind(statement, ++index, value[0], value[1]);
      }
    }
  }

  private static List<String> encode(Object value) {
    if (value instanceof Number) return List.of("number", value.toString());
    if (value instanceof String text) return List.of("text", text);
    if (value instanceof byte[] bytes) return List.of("bytes", HexFormat.of().formatHex(bytes));
    return value == null ? null : List.of(value.getClass().getSimpleName(), value.toString());
  }

  private static PreparedStatement prepare(Connection on, String sql) throws SQLException {
    return on.prepareStatement(PARAMETER.matcher(sql).replaceAll("?"));
  }

  private static List<Object> query(Connection on, Request request, int fetchSize)
      throws SQLException {
    try (PreparedStatement statement = prepare(on, request.sql)) {
      bind(statement, request.sql, request.values);
      statement.setFetchSize(fetchSize);
      ResultSet results = statement.executeQuery();
      List<Object> rows = new ArrayList<>();
      while (results.next()) {
        List<Object> row = new ArrayList<>();
        for (int i = 1; i <= results.getMetaData().getColumnCount(); i++) {
          row.add(encode(results.getObject(i)));
        }
        rows.add(row);
      }
      return rows;
    }
  }

  /** Each borrower changes what frameworks do, which HikariCP then puts back. */
  private static List<Object> queryThroughPool(Request request) throws SQLException {
    try (HikariDataSource pool = new HikariDataSource()) {
      pool.setJdbcUrl(url());
      pool.setUsername(server.user);
      pool.setPassword(server.password);
      pool.setMaximumPoolSize(2);
      List<Object> rows = new ArrayList<>();
      for (int i = 0; i < request.size; i++) {
        try (Connection borrowed = pool.getConnection()) {
          if (!borrowed.isValid(0) || borrowed.getCatalog() == null) {
            throw new SQLException("the connection is not valid");
          }
          borrowed.setSchema(borrowed.getSchema());
          borrowed.setClientInfo("ApplicationName", "borrower's " + i);
          borrowed.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
          borrowed.setReadOnly(true);
          borrowed.setAutoCommit(false);
          rows.addAll(query(borrowed, request, 0));
        }
      }
      return rows;
    }
  }

  private static void runUntilCancelled(String sql) throws Exception {
    try (Statement statement = db.createStatement()) {
      FutureTask<Void> canceller = new FutureTask<>(() -> {
        INPUT.readLine();
        statement.cancel();
        return null;
      });
      new Thread(canceller).start();
      try {
        statement.execute(sql);
      } finally {
        canceller.get();
      }
    }
  }

  private static Map<String, Object> carryOut(Request request) throws Exception {
    switch (request.op) {
      case "connect" -> {
        if (db != null) db.close();
        server = request;
        TimeZone.setDefault(TimeZone.getTimeZone(request.zone));
        db = DriverManager.getConnection(url(), server.user, server.password);
      }
      case "query", "cursor" -> {
        return Map.of("rows", query(db, request, request.size));
      }
      case "pool" -> {
        return Map.of("rows", queryThroughPool(request));
      }
      case "execute" -> {
        try (PreparedStatement statement = prepare(db, request.sql)) {
          bind(statement, request.sql, request.values);
          return Map.of("count", statement.executeUpdate());
        }
      }
      case "batch" -> {
        try (PreparedStatement statement = prepare(db, request.sql)) {
          for (String[][] row : request.batch) {
            bind(statement, request.sql, row);
            statement.addBatch();
          }
          statement.executeBatch();
        }
      }
      case "begin" -> db.setAutoCommit(false);
      case "cancel" -> runUntilCancelled(request.sql);
      default -> {
        if (request.op.equals("commit")) db.commit(); else db.rollback();
        db.setAutoCommit(true);
      }
    }
    return Map.of();
  }

  public static void main(String[] arguments) throws Exception {
    PrintStream output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    Gson json = new Gson();
    for (String line; (line = INPUT.readLine()) != null; ) {
      Map<String, Object> reply;
      try {
        reply = carryOut(json.fromJson(line, Request.class));
      } catch (SQLException error) {
        String state = error.getSQLState();
        reply = Map.of("error", state == null ? "driver" : state, "message", error.toString());
      }
      output.println(json.toJson(reply));
    }
  }
}
