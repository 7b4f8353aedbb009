import com.google.gson.Gson;
import com.google.gson.JsonParseException;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import com.zaxxer.hikari.HikariDataSource;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;

/**
 * A service that keeps notes in Sealite, through `sealite proxy`, JDBC and HikariCP.
 *
 * <pre>
 * sealite proxy --port 5432 &amp;
 * mvn compile
 * PGPORT=5432 PGPASSWORD=$SEALITE_PROXY_PASSWORD PORT=8080 \
 *     java -cp 'target/classes:target/dependency/*' Notes
 * </pre>
 */
public final class Notes {
  record Note(long id, String text) {}

  private static final int BODY_MAX_BYTES = 1 << 20;
  private static final Gson JSON = new Gson();
  private static final HikariDataSource POOL = new HikariDataSource();

  private static Note add(String text) throws SQLException {
    try (var db = POOL.getConnection();
        var insert = db.prepareStatement("insert into notes(text) values (?) returning id")) {
      insert.setString(1, text);
      // In autocommit, the server sends the row only once the commit is safe.
      var row = insert.executeQuery();
      row.next();
      return new Note(row.getLong("id"), text);
    }
  }

  private static List<Note> list() throws SQLException {
    try (var db = POOL.getConnection();
        var select = db.prepareStatement("select id, text from notes order by id")) {
      var notes = new ArrayList<Note>();
      for (var rows = select.executeQuery(); rows.next(); ) {
        notes.add(new Note(rows.getLong("id"), rows.getString("text")));
      }
      return notes;
    }
  }

  private static String textOf(HttpExchange exchange) throws IOException {
    byte[] body = exchange.getRequestBody().readNBytes(BODY_MAX_BYTES);
    Note note = JSON.fromJson(new String(body, StandardCharsets.UTF_8), Note.class);
    if (note == null || note.text == null) throw new JsonParseException("there is no text");
    return note.text;
  }

  private static void handle(HttpExchange exchange) throws IOException {
    try {
      switch (exchange.getRequestMethod()) {
        case "POST" -> reply(exchange, 201, add(textOf(exchange)));
        case "GET" -> reply(exchange, 200, list());
        default -> reply(exchange, 405, Map.of("error", "use GET or POST"));
      }
    } catch (JsonParseException error) {
      reply(exchange, 400, Map.of("error", "send a JSON object that has a text"));
    } catch (SQLException error) {
      // A failed insert is not tried again here: if the connection was lost, it may have
      // committed. The pool replaces lost connections by itself.
      System.err.println(error);
      reply(exchange, 503, Map.of("error", "the database is unavailable"));
    }
  }

  private static void reply(HttpExchange exchange, int status, Object body) throws IOException {
    byte[] bytes = JSON.toJson(body).getBytes(StandardCharsets.UTF_8);
    exchange.getResponseHeaders().set("Content-Type", "application/json");
    exchange.sendResponseHeaders(status, bytes.length);
    try (var out = exchange.getResponseBody()) {
      out.write(bytes);
    }
  }

  public static void main(String[] arguments) throws IOException, SQLException {
    POOL.setJdbcUrl("jdbc:postgresql://127.0.0.1:" + System.getenv("PGPORT") + "/sealite");
    POOL.setUsername("sealite");
    POOL.setPassword(System.getenv("PGPASSWORD"));
    POOL.setConnectionTimeout(5000);
    try (var db = POOL.getConnection(); var create = db.createStatement()) {
      create.execute("create table if not exists notes(id integer primary key, text text not null)");
    }
    int port = Integer.parseInt(System.getenv("PORT"));
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 0);
    server.createContext("/notes", Notes::handle);
    server.setExecutor(Executors.newFixedThreadPool(POOL.getMaximumPoolSize()));
    server.start();
  }
}
