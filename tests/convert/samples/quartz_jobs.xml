<?xml version="1.0" encoding="UTF-8"?>
<job-scheduling-data xmlns="http://www.quartz-scheduler.org/xml/JobSchedulingData" version="2.0">
  <pre-processing-commands>
    <delete-jobs-in-group>old</delete-jobs-in-group>
  </pre-processing-commands>
  <schedule>
    <job>
      <name>export</name>
      <group>billing</group>
      <description>Exports invoices for Zürich &amp; Genève</description>
      <job-class>com.example.billing.Export</job-class>
      <durability>true</durability>
      <recover>true</recover>
      <job-data-map>
        <entry><key>format</key><value>csv</value></entry>
        <entry><key>limit</key><value>500</value></entry>
      </job-data-map>
    </job>
    <trigger>
      <cron>
        <name>weekdays</name>
        <job-name>export</job-name>
        <job-group>billing</job-group>
        <misfire-instruction>MISFIRE_INSTRUCTION_DO_NOTHING</misfire-instruction>
        <cron-expression>0 15 10 ? * 2-6</cron-expression>
        <time-zone>America/New_York</time-zone>
      </cron>
    </trigger>
    <trigger>
      <cron>
        <name>monthly</name>
        <group>closing</group>
        <description>The full export</description>
        <job-name>export</job-name>
        <job-group>billing</job-group>
        <priority>9</priority>
        <job-data-map><entry><key>format</key><value>pdf</value></entry></job-data-map>
        <cron-expression>0 0 23 L * ?</cron-expression>
        <time-zone>GMT+8</time-zone>
      </cron>
    </trigger>

    <!-- The same name in another group. -->
    <job>
      <name>export</name>
      <group>com.example.stock</group>
      <job-class>com.example.stock.Export</job-class>
    </job>
    <trigger>
      <simple>
        <name>daily</name>
        <job-name>export</job-name>
        <job-group>com.example.stock</job-group>
        <start-time>2027-03-26T09:00:00+01:00</start-time>
        <end-time>2027-03-30T10:00:00+02:00</end-time>
        <repeat-count>-1</repeat-count>
        <repeat-interval>86400000</repeat-interval>
      </simple>
    </trigger>

    <job>
      <name>audit</name>
      <job-class>com.example.Audit</job-class>
    </job>
    <trigger>
      <calendar-interval>
        <name>fortnightly</name>
        <job-name>audit</job-name>
        <start-time>2027-03-08T06:00:00</start-time>
        <repeat-interval>2</repeat-interval>
        <repeat-interval-unit>WEEK</repeat-interval-unit>
      </calendar-interval>
    </trigger>

    <job>
      <name>launch</name>
      <job-class>com.example.Launch</job-class>
    </job>
    <trigger>
      <simple>
        <name>once</name>
        <job-name>launch</job-name>
        <start-time>2027-04-01T12:00:00Z</start-time>
      </simple>
    </trigger>
  </schedule>
</job-scheduling-data>
