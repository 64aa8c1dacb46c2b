import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.time.Instant;
import java.util.Date;
import java.util.Map;
import java.util.Properties;
import java.util.TimeZone;
import org.quartz.*;
import org.quartz.impl.StdSchedulerFactory;

/** The steps of ours.py for Java Quartz: clustered, ten threads, tuned to acquire triggers in batches. */
public class Rival implements Job {
    private static final URI DATABASE = URI.create(System.getenv("BENCH_URL"));
    private static final String JDBC =
        "jdbc:postgresql://%s:%d%s".formatted(DATABASE.getHost(), DATABASE.getPort(), DATABASE.getPath());
    private static FileOutputStream events;

    public static void main(String[] arguments) throws Exception {
        events = new FileOutputStream(System.getenv("BENCH_EVENTS"), true);
        if (arguments[0].equals("run")) {
            connect().start();
            record("ready", "-", 0);
            return;
        }
        if (arguments[0].equals("setup")) {
            var schema = Job.class.getResourceAsStream("/org/quartz/impl/jdbcjobstore/tables_postgres.sql");
            query(new String(schema.readAllBytes()).replaceAll("(?im)^drop table.*$", ""));
        } else {
            load(arguments[1], Integer.parseInt(arguments[2]), Long.parseLong(arguments[3]));
        }
        System.exit(0);
    }

    @Override
    public void execute(JobExecutionContext context) {
        record("fire", context.getTrigger().getKey().getName(), context.getScheduledFireTime().getTime() / 1000.0);
    }

    /** Makes one trigger through the API, and has PostgreSQL copy it. */
    private static void load(String kind, int count, long due) throws Exception {
        var at = Instant.ofEpochSecond(due).atZone(java.time.ZoneOffset.UTC);
        var cron = kind.equals("secondly") ? "* * * * * ?" : "%d %d * * * ?".formatted(at.getSecond(), at.getMinute());
        var when = CronScheduleBuilder.cronSchedule(cron).inTimeZone(TimeZone.getTimeZone("UTC"));
        connect().scheduleJob(
            JobBuilder.newJob(Rival.class).withIdentity(kind).build(),
            TriggerBuilder.newTrigger().withIdentity(kind).startAt(Date.from(at.toInstant())).withSchedule(when).build());
        for (var table : new String[] {"qrtz_triggers", "qrtz_cron_triggers"}) {
            query("""
                CREATE TEMPORARY TABLE copies AS
                    SELECT t.*, n FROM %1$s t, generate_series(2, %2$d) n WHERE trigger_name = '%3$s';
                UPDATE copies SET trigger_name = trigger_name || n;
                ALTER TABLE copies DROP COLUMN n;
                INSERT INTO %1$s SELECT * FROM copies;
                ANALYZE %1$s""".formatted(table, count, kind));
        }
    }

    private static Scheduler connect() throws SchedulerException {
        var properties = new Properties();
        Map.ofEntries(
            Map.entry("scheduler.instanceId", "node" + ProcessHandle.current().pid()),
            Map.entry("scheduler.batchTriggerAcquisitionMaxCount", "10"),
            Map.entry("threadPool.threadCount", "10"),
            Map.entry("jobStore.class", "org.quartz.impl.jdbcjobstore.JobStoreTX"),
            Map.entry("jobStore.driverDelegateClass", "org.quartz.impl.jdbcjobstore.PostgreSQLDelegate"),
            Map.entry("jobStore.acquireTriggersWithinLock", "true"),
            Map.entry("jobStore.isClustered", "true"),
            Map.entry("jobStore.dataSource", "bench"),
            Map.entry("dataSource.bench.provider", "hikaricp"),
            Map.entry("dataSource.bench.driver", "org.postgresql.Driver"),
            Map.entry("dataSource.bench.URL", JDBC),
            Map.entry("dataSource.bench.user", DATABASE.getUserInfo()),
            Map.entry("dataSource.bench.maxConnections", "13")
        ).forEach((name, value) -> properties.put("org.quartz." + name, value));
        return new StdSchedulerFactory(properties).getScheduler();
    }

    private static void query(String statements) throws Exception {
        try (Connection connection = DriverManager.getConnection(JDBC, DATABASE.getUserInfo(), "")) {
            connection.createStatement().execute(statements);
        }
    }

    private static void record(String kind, String key, double value) {
        var now = Instant.now();
        var seconds = now.getEpochSecond() + now.getNano() / 1e9;
        try {
            events.write((kind + " " + key + " " + value + " " + seconds + " 0\n").getBytes());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
