FROM python:3.13-slim
COPY requirements.txt .
RUN cat requirements.txt && pip install --no-cache-dir -r requirements.txt
COPY src/ ./src
CMD ["python", "src/main.py"]
