"""A PostgreSQL backend that sends the statement in its settings' SET_UP at one step of connecting."""

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, parameters):
        driver = super().get_new_connection(parameters)
        self._set_up("get_new_connection", driver)
        return driver

    def init_connection_state(self):
        super().init_connection_state()
        self._set_up("init_connection_state", self.connection)

    def connect(self):
        super().connect()
        self._set_up("connect", self.connection)

    def _set_up(self, step, driver):
        if statement := self.settings_dict["SET_UP"].get(step):
            with driver.cursor() as cursor:
                cursor.execute(statement)
            driver.commit()
            self.set_up_in = step
