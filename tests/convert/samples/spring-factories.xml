<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:p="http://www.springframework.org/schema/p"
       xmlns:util="http://www.springframework.org/schema/util"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://www.springframework.org/schema/util http://www.springframework.org/schema/util/spring-util.xsd">

  <bean id="mailer" class="com.example.Mailer"/>
  <alias name="digestJob" alias="digest"/>

  <bean id="digestJob" class="org.springframework.scheduling.quartz.MethodInvokingJobDetailFactoryBean"
        p:target-bean-name="mailer" p:targetMethod="digest" p:concurrent="false" p:group="mail"/>

  <bean id="anyReport" abstract="true" class="org.springframework.scheduling.quartz.JobDetailFactoryBean">
    <property name="jobClass" value="com.example.Report"/>
    <property name="requestsRecovery" value="true"/>
    <property name="jobDataAsMap"><map><entry key="city" value="Zürich"/></map></property>
  </bean>
  <bean id="salesJob" parent="anyReport" p:name="sales" p:description="Sales by region">
    <property name="jobDataAsMap">
      <map merge="true">
        <entry key="pages" value="12" value-type="java.lang.Integer"/>
        <entry key="regions"><list><value>north</value><value>south</value></list></entry>
        <entry key="mailer" value-ref="mailer"/>
      </map>
    </property>
  </bean>

  <bean id="berlin" abstract="true" class="org.springframework.scheduling.quartz.CronTriggerFactoryBean"
        p:timeZone="Europe/Berlin"/>
  <bean id="morning" parent="berlin" p:jobDetail-ref="digest" p:cronExpression="0 0 7 ? * MON-FRI/2"/>
  <bean id="evening" parent="berlin" p:jobDetail-ref="digest" p:cronExpression="0 0 19 ? * 1">
    <property name="misfireInstruction">
      <util:constant static-field="org.quartz.CronTrigger.MISFIRE_INSTRUCTION_DO_NOTHING"/>
    </property>
  </bean>
  <bean id="quarterly" parent="berlin" p:jobDetail-ref="salesJob" p:cronExpression="0 0 6 1W 1/3 ?"
        p:timeZone="PST" p:priority="3" p:misfireInstruction="-1"/>

  <bean id="warmUp" class="org.springframework.scheduling.quartz.SimpleTriggerFactoryBean"
        p:repeatInterval="#{90 * 1000}" p:repeatCount="2">
    <property name="jobDetail">
      <bean class="org.springframework.scheduling.quartz.MethodInvokingJobDetailFactoryBean"
            p:name="warm" p:staticMethod="com.example.Cache.warm"/>
    </property>
  </bean>

  <util:list id="triggers">
    <ref bean="morning"/><ref bean="evening"/><ref bean="quarterly"/><ref bean="warmUp"/>
  </util:list>
  <bean id="scheduler" class="org.springframework.scheduling.quartz.SchedulerFactoryBean" p:triggers-ref="triggers">
    <property name="globalJobListeners"><list><bean class="com.example.AuditListener"/></list></property>
    <property name="quartzProperties">
      <props><prop key="org.quartz.scheduler.instanceName">shop-main</prop></props>
    </property>
  </bean>
</beans>
