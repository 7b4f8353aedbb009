from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=20)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    price = models.DecimalField(max_digits=6, decimal_places=2)
    receipt = models.BinaryField()
    details = models.JSONField()


class Event(models.Model):
    at = models.DateTimeField(null=True)
    until = models.DateTimeField(null=True)
    day = models.DateField(null=True)
    last_day = models.DateField(null=True)
    opens = models.TimeField(null=True)
    closes = models.TimeField(null=True)
    lasts = models.DurationField(null=True)
